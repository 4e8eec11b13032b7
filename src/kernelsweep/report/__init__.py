"""Records, tables and transcripts as static pages."""
