"""The process and the machine: safe writes, shipped files, the progress bar and versions."""
