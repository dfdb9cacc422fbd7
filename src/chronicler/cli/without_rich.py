"""Importing this module loads structlog without Rich, which would cost the idle daemon 4 MB.

structlog imports Rich whenever it can, for a console renderer that chronicler does not use. Rich
can still be imported afterwards.
"""

import sys
from importlib import import_module

if "rich" not in sys.modules:
    sys.modules["rich"] = None  # type: ignore[assignment]  # This makes its import fail.
    try:
        import_module("structlog")
    finally:
        del sys.modules["rich"]
