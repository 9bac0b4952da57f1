"""A file for each kind of model: the roles of its data, its checks, and its predictions."""
