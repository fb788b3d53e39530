"""What commands print: results on standard output, and messages and progress on standard error."""
