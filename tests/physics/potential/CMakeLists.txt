millrace_add_present_subdirectories(structures nep optimize table mlp fit training session)
