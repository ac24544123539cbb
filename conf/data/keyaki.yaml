defaults:
  - shared/options

name: keyaki
root: null # null: download it
url: null # a mirror of the repository
