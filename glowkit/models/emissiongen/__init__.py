"""EmissionGen: generates albedo and emission for the views of a mesh, from one picture."""
