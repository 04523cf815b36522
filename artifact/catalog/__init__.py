"""The list of papers, and the schema of params.yaml that is assembled from what they declare."""
