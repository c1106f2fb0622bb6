"""The end-to-end tests that a GPU host runs by default, as parts of their names by file.

A start on a GPU takes a second or more, and the whole suite has over 1,400 of them. These are the tests that check
numbers which kernels compute, and one restart of each app. The others are about keys and files.
"""

SELECTION = {
    "atmosphere_reference": ["test_double_precision", "(test_single_precision and auto)"],
    "nnp_md": [
        "fluctuates_with_the_square",
        "obeys_newton",
        "canonical_kinetic",
        "its_own_pressure",
        "minimisation_restores",
        "stages_follow",
    ],
    "nnp_train": ["the_example_learns", "a_published_model", "training_goes_on_from_a_model"],
    "nnp_fit": ["the_defaults_fit", "mini_batches", "ranks_and_kernels"],
    "bnn_models": ["the_trained_model", "real_exports", "random_networks", "padding_and_pooling", "real_operators"],
    "atmosphere_budgets": ["fixers_keep_mass_and_energy", "single_precision_keeps", "the_air_gains"],
    "atmosphere_tracers": ["stays_uniform", "a_bell_goes_round", "point_sources"],
    "atmosphere_ensembles": ["differ_in_forcing_values", "mean_and_spread"],
    "atmosphere_statistics": ["means_equal_those", "the_series_has"],
    "atmosphere": ["williamson_2_is_steady", "own_output_is_a_start"],
    "atmosphere_output": ["geopotential_height", "vorticity_and_divergence", "omega_is_what"],
    "stored_formats": ["a_checkpoint_of_version_1", "the_means_of_an_ensemble", "a_model_of_fit"],
    "nnp_md_restart": ["a_signal_stops_the_run", "the_files_of_version_1"],
    "nnp_md_files": ["partial_distributions", "a_collapse_names"],
    "nnp_predict": ["the_published_errors", "threads_ranks_and_compression"],
    "bnn_ensemble": ["the_example_ensemble", "bench_of_distinct_members"],
    "heat": ["a_cosine_decays", "a_rank_may_hold_nothing"],
    "profile": ["the_profile_has_work"],
}
