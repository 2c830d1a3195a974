"""The verdicts, facts and warnings that the terminal and the web page both show."""
