"""The curriculum and its updates. Begin with loop.py."""
