defaults:
  - shared/options

name: english
root: null # the folder that holds chilit and oanc
format: prose
