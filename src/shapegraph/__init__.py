"""Graph neural networks on 3D shapes."""
