"""Small Llama models on a CPU, in C++.

Through PyTorch such a model spends most of its time between operations, so that leaner layers in
Python gain little. Without a compiler, and for any other model, the model's own code runs.
"""
