from tests.libraries import two_processes


def test_data_loaders_go_on_in_mid_epoch(tmp_path):
    two_processes.run("tests.libraries.loader_cases", tmp_path)


def test_modules_and_tensors_go_on(tmp_path):
    two_processes.run("tests.libraries.torch_cases", tmp_path)
