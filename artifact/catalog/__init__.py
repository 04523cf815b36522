"""The list of papers, and params.yaml as typed objects built from it."""
