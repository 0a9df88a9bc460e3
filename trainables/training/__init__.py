"""What runs a method: the loop, trials, packs and the compiler. A method's author need not read it."""
