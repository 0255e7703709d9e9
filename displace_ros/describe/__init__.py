"""Picture -> descriptor and patch tokens. Needs neither FAISS nor ROS."""
