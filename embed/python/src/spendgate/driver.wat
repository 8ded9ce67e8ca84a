;; Carries arguments and results between Python and the standard component's core module, as the
;; canonical ABI lays them out, so that a call costs one crossing instead of one for each field.
;;
;; Python sees only $exchange. There a list's pointer is an offset in $exchange. The offsets below
;; follow from wit/spendgate.wit, and _canonical.py has the same ones.
(module
  (import "" "memory" (memory $module 0))
  (import "" "realloc" (func $realloc (param i32 i32 i32 i32) (result i32)))
  (import "" "prepare" (func $prepare (param i32) (result i32)))
  (import "" "post-prepare" (func $post-prepare (param i32)))
  (import "" "evaluate" (func $evaluate (param i32) (result i32)))
  (import "" "post-evaluate" (func $post-evaluate (param i32)))
  (import "" "policy" (global $policy i32))

  ;; It never grows, so it never moves. A result that does not fit traps.
  (memory $exchange (export "exchange") 64 64)
  ;; Where the used part of $exchange ends.
  (global $end (mut i32) (i32.const 0))

  ;; Copies bytes into an allocation that the module will own.
  (func $give (param $from i32) (param $bytes i32) (param $align i32) (result i32)
    (local $to i32)
    (local.set $to (call $realloc (i32.const 0) (i32.const 0) (local.get $align) (local.get $bytes)))
    (memory.copy $module $exchange (local.get $to) (local.get $from) (local.get $bytes))
    (local.get $to))

  ;; Copies bytes from the module to the end of $exchange.
  (func $take (param $from i32) (param $bytes i32) (result i32)
    (global.get $end)
    (memory.copy $exchange $module (global.get $end) (local.get $from) (local.get $bytes))
    (global.set $end (i32.add (global.get $end) (local.get $bytes))))

  ;; Gives the list at $slot, and points $slot at the copy. Each item has a string at $text, unless that is -1.
  (func $give-list (param $slot i32) (param $size i32) (param $align i32) (param $text i32)
    (local $start i32) (local $bytes i32) (local $at i32)
    (local.set $start (i32.load $exchange (local.get $slot)))
    (local.set $bytes (i32.mul (i32.load $exchange offset=4 (local.get $slot)) (local.get $size)))
    (if (i32.ge_s (local.get $text) (i32.const 0)) (then
      (loop $items (if (i32.lt_u (local.get $at) (local.get $bytes)) (then
        (call $give-text (i32.add (local.get $start) (i32.add (local.get $at) (local.get $text))))
        (local.set $at (i32.add (local.get $at) (local.get $size)))
        (br $items))))))
    (i32.store $exchange (local.get $slot) (call $give (local.get $start) (local.get $bytes) (local.get $align))))

  (func $give-text (param $slot i32)
    (call $give-list (local.get $slot) (i32.const 1) (i32.const 1) (i32.const -1)))

  ;; Takes the list at $slot, and points $slot at the copy.
  (func $take-list (param $slot i32) (param $size i32)
    (i32.store $exchange (local.get $slot)
      (call $take
        (i32.load $exchange (local.get $slot))
        (i32.mul (i32.load $exchange offset=4 (local.get $slot)) (local.get $size)))))

  (func $take-text (param $slot i32)
    (call $take-list (local.get $slot) (i32.const 1)))

  ;; Takes the string at $text in each item of a list that has been taken.
  (func $take-texts (param $slot i32) (param $size i32) (param $text i32)
    (local $at i32) (local $left i32)
    (local.set $at (i32.add (i32.load $exchange (local.get $slot)) (local.get $text)))
    (local.set $left (i32.load $exchange offset=4 (local.get $slot)))
    (loop $items (if (local.get $left) (then
      (call $take-text (local.get $at))
      (local.set $at (i32.add (local.get $at) (local.get $size)))
      (local.set $left (i32.sub (local.get $left) (i32.const 1)))
      (br $items)))))

  (func $take-checks (param $slot i32)
    (call $take-list (local.get $slot) (i32.const 136))
    (call $take-texts (local.get $slot) (i32.const 136) (i32.const 0))   ;; name
    (call $take-texts (local.get $slot) (i32.const 136) (i32.const 12))) ;; detail

  ;; Gives the next of a request's strings, whose length is in $slot.
  (func $give-next (param $slot i32)
    (i32.store $exchange (local.get $slot) (global.get $end))
    (global.set $end (i32.add (global.get $end) (i32.load $exchange offset=4 (local.get $slot))))
    (call $give-text (local.get $slot)))

  ;; In: `prepare`'s parameters at 0, and their strings in order from $strings on.
  ;; Out: `prepared` at 0. Returns its length with all that it points to.
  (func (export "prepare") (param $strings i32) (result i32)
    (local $result i32)
    (global.set $end (local.get $strings))
    (i32.store $exchange (i32.const 0) (global.get $policy))
    (call $give-next (i32.const 4))   ;; chain-id
    (call $give-next (i32.const 12))  ;; to
    (call $give-next (i32.const 24))  ;; amount
    (call $give-next (i32.const 40))  ;; token
    (call $give-next (i32.const 52))  ;; class
    (call $give-next (i32.const 64))  ;; spender
    (call $give-next (i32.const 80))  ;; calldata or function
    (call $give-next (i32.const 92))  ;; arguments
    (call $give-next (i32.const 104)) ;; agent
    (call $give-next (i32.const 116)) ;; reason
    (call $give-next (i32.const 128)) ;; epoch
    (local.set $result (call $prepare (call $give (i32.const 0) (i32.const 136) (i32.const 4))))

    (global.set $end (i32.const 0))
    (drop (call $take (local.get $result) (i32.const 320)))
    (if (i32.load8_u $exchange (i32.const 72))
      (then ;; A refusal.
        (call $take-checks (i32.const 80))
        (if (i32.load8_u $exchange (i32.const 128)) (then (call $take-text (i32.const 168))))) ;; asset.symbol
      (else ;; A reading, whose action is at 80.
        (call $take-text (i32.const 184)) ;; asset.symbol
        (if (i32.load8_u $exchange (i32.const 232)) (then ;; call
          (if (i32.load8_u $exchange (i32.const 236)) (then (call $take-text (i32.const 240)))) ;; signature
          (call $take-text (i32.const 248)) ;; calldata
          (call $take-list (i32.const 256) (i32.const 8)) ;; unread
          (call $take-texts (i32.const 256) (i32.const 8) (i32.const 0))))
        (call $take-list (i32.const 264) (i32.const 120)) ;; effects
        (call $take-texts (i32.const 264) (i32.const 120) (i32.const 48))
        (call $take-list (i32.const 312) (i32.const 96)))) ;; questions
    (call $post-prepare (local.get $result))
    (global.get $end))

  ;; In: a reading as `prepare` left it, and `facts` at $facts with only its answers filled in.
  ;; Out: `judgement` at 0. Returns its length with all that it points to.
  (func (export "evaluate") (param $facts i32) (result i32)
    (local $result i32)
    ;; The parameters are laid around the action: the policy at 72, the facts at 272.
    (i32.store $exchange (i32.const 72) (global.get $policy))
    (memory.copy $exchange $exchange (i32.const 272) (local.get $facts) (i32.const 40))
    (call $give-text (i32.const 184)) ;; asset.symbol
    (if (i32.load8_u $exchange (i32.const 232)) (then ;; call
      (if (i32.load8_u $exchange (i32.const 236)) (then (call $give-text (i32.const 240)))) ;; signature
      (call $give-text (i32.const 248)) ;; calldata
      (call $give-list (i32.const 256) (i32.const 8) (i32.const 4) (i32.const 0)))) ;; unread
    (call $give-list (i32.const 264) (i32.const 120) (i32.const 8) (i32.const 48)) ;; effects
    (call $give-list (i32.const 272) (i32.const 48) (i32.const 8) (i32.const -1)) ;; answers
    (call $give-text (i32.const 288)) ;; agent
    (call $give-text (i32.const 296)) ;; epoch
    (call $give-list (i32.const 304) (i32.const 32) (i32.const 8) (i32.const -1)) ;; twins
    (local.set $result (call $evaluate (call $give (i32.const 72) (i32.const 240) (i32.const 8))))

    (global.set $end (i32.const 0))
    (drop (call $take (local.get $result) (i32.const 12)))
    (call $take-checks (i32.const 0))
    (call $post-evaluate (local.get $result))
    (global.get $end)))
