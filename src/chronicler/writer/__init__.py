"""From a source to its copy, its transcript and the index; and the work on what is archived."""
