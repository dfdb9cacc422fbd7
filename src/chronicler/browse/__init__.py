"""The full-screen browser of `chronicler browse`. It is the only package that imports Textual.

It reaches the archive only through `Chronicle`. `app.py` is the place to start reading.

Text from a conversation, a path or a query never reaches Textual as a string, which Textual would
parse as markup. It goes through `labels.line` or `blocks.render`, which also remove terminal codes.
"""
