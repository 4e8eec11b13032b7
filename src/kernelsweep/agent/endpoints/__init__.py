"""The client for LLM endpoints: two wire protocols, retries, rate limits and size limits."""
