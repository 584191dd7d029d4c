# Copyright (c) 2027, Sluice contributors

install_data('postgres_exporter.yaml', install_dir: dir_data / 'monitoring')
