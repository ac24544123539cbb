# @package _global_
defaults:
  - craft_urnng
  - /recipe/fast@_global_
  - /recipe/by_model/fast_urnng@_global_
