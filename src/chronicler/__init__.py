"""Archives Gemini CLI conversations as they are written."""

__version__ = "0.1.0"
