"""From a conversation to Markdown. Nothing here reads or writes a file."""
