defaults:
  - shared/options

name: gum
root: null # null: download it
url: null # a mirror of the repository
