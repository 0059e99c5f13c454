"""What all methods share: the gradient loop, and for images `Method`, `Batch`, their loop and the stack of seeds."""
