"""When the pipeline runs. Threads, processes and time live only here."""
