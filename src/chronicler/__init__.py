"""Archives Gemini CLI conversations as they are written."""

__version__ = "0.2.0"
