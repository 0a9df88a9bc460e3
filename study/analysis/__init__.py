"""Statistics, verdict, figures and page. Reads the results table and nothing else."""
