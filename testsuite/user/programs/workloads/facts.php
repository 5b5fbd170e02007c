<?php
// Prints what PHP itself says of a call, an exception, its own file and its request.
namespace Shop;

class Widget
{
    public static function poke()
    {
        $place = [__CLASS__, '::', __FUNCTION__, __FILE__, __LINE__];
        echo 'entry ', implode(' ', $place), "\nreturn ", implode(' ', $place), "\n";
    }
}

class Refusal extends \RangeException
{
}

Widget::poke();
try {
    throw new Refusal();
} catch (Refusal $refusal) {
    echo 'thrown ', get_class($refusal), "\ncaught ", get_class($refusal), "\n";
}
foreach (['compiling', 'compiled', 'startup', 'shutdown'] as $step) {
    echo $step, ' ', __FILE__, "\n";
}
