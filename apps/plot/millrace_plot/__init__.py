"""Pictures of Millrace's output files. The command line is its only promised interface."""
