"""What every room uses: text, the console, signals and ports."""
