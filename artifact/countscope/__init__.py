"""Understanding Counting Mechanisms in Large Language and Vision-Language Models (arXiv 2511.17699)."""
