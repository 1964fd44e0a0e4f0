"""Heat-kernel smoothing on triangle meshes."""
