"""Everything that knows Gemini CLI: where it keeps things, and how to read them."""
