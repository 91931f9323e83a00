"""How programs run: the kernel language, its LLVM emitter and the vector maths. Internal."""
