<?php
// Calls Widget::poke 1000 times, of which a tenth throw, causes one warning, and prints a digest.
class Widget
{
    public function poke($number)
    {
        if ($number % 10 == 0) {
            throw new RangeException();
        }
        return $number * $number;
    }
}

$widget = new Widget();
$text = '';
for ($turn = 0; $turn < 1000; $turn++) {
    try {
        $text .= $widget->poke($turn);
    } catch (RangeException $expected) {
        $text .= '!';
    }
}
@trigger_error('careful', E_USER_WARNING);
echo md5($text), "\n";
