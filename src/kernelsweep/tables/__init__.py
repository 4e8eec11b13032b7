"""Records become Parquet tables and a leaderboard."""
