"""What learning keeps. All of it is sums, so events can come in any order, decay, and be taken back."""
