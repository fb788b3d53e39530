"""One package per analysis: a request goes in, and relations or edits come out. None knows a format."""
