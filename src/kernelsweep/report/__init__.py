"""Writes the HTML report: static pages made from records, tables and transcripts."""
