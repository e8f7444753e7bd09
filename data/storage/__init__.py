"""What only XRootD, EOS and ALICE have, and the list of sites."""
