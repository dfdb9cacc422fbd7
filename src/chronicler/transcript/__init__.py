"""Render a `Conversation` as a Markdown transcript, and as passages for the search index.

`render.Renderer` is the entry point. The package also chooses the title, applies redaction, removes
noise, truncates long blocks, and decides whether a conversation should get no transcript.
`messages` and `page` present the same filtered text as structured messages and as an HTML page.

The output depends only on the conversation, its `Origin` and the settings. Nothing here reads or
writes the archive, or knows the format of a client's files.
"""
