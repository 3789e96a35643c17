"""One run, from the request to result.json."""
