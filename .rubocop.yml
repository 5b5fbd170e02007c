AllCops:
  NewCops: enable
  SuggestExtensions: false
  TargetRubyVersion: 3.1
  Exclude:
    - 'build*/**/*'

# Type annotations are written `#: (Integer) -> Integer`.
Layout/LeadingCommentSpace:
  Enabled: false
