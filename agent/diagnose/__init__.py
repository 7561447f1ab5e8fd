"""The census of the job's objects, and the causes that it and the metrics point to."""
