/* The callbacks that description.c gathers. arch/arch.h says what each does. */
#pragma once

#include "arch/arm64/registers.h"
#include "debuginfo/code/exits.h"
#include "debuginfo/convention.h"
#include "debuginfo/operand.h"
