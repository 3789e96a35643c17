"""From records to rows, intervals and verdicts."""
