# frozen_string_literal: true

#: (Integer) -> Integer
def factorial(number)
  number < 2 ? 1 : number * factorial(number - 1)
end

puts factorial(Integer(ARGV.fetch(0, '5')))
