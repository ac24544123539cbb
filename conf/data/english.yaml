# The shipped English model's text. Add data.root=DIR.
defaults:
  - shared/options

name: english
root: null # the folder that holds chilit, oanc and slate
format: prose
