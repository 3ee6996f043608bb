import pytest

import camera_files


@pytest.fixture(scope="session")
def cameras(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cameras")
    return folder, camera_files.write_all(folder)
