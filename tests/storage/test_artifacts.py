def test_an_artifact_names_no_class_of_ours_and_holds_no_rows(api, server, sample):
    folder = server.data_dir / "files/models"
    before = set(folder.iterdir())
    api.fit(sample, "y ~ poly(a, 2) + b * g", covariance="HC3", missing="impute")
    (artifact,) = set(folder.iterdir()) - before
    content = artifact.read_bytes()
    assert b"joblib" in content
    assert b"app." not in content
    assert sum(value.tobytes() in content for value in sample.y.to_numpy()) == 2  # Its range
