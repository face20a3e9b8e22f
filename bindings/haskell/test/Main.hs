module Main (main) where

import Control.Concurrent (forkIO, newEmptyMVar, putMVar, takeMVar, yield)
import Control.Exception (SomeException, throwIO, try)
import Control.Monad (forM, forM_, replicateM_, void, (>=>))
import qualified Data.ByteString as Bytes
import qualified Data.ByteString.Char8 as Text
import Data.IORef (newIORef, readIORef, writeIORef)
import Data.List (isInfixOf)
import qualified Data.Map as Map
import qualified Data.Vector as Boxed
import qualified Data.Vector.Storable as Storable
import qualified Data.Vector.Storable.Mutable as Mutable
import qualified Data.Vector.Unboxed as Unboxed
import Data.Version (showVersion, versionBranch)
import Foreign (Int64, Ptr, mallocArray, free, peekArray, pokeArray, withArray)
import qualified Foreign.Concurrent as Concurrent
import System.Environment (lookupEnv)
import System.Mem (performMajorGC)
import Test.HUnit

import Menoh
import Menoh.Base (menoh_version_string)

digits :: FilePath
digits = "../../examples/digits/digits.onnx"

digitsModel :: ModelData -> IO Model
digitsModel graph = do
  table <- makeVariableProfileTable [("image", DTypeFloat, [1, 1, 8, 8])] ["probabilities"] graph
  makeModel table graph "mkldnn"

-- | Has the model read a ring, which is a zero.
readsZero :: Model -> Assertion
readsZero model = do
  let rows = ["  ####  "] ++ replicate 6 " ##  ## " ++ ["  ####  "]
  writeBufferFromVector model "image" $
    Unboxed.fromList [if c == '#' then 1 else 0 :: Float | c <- concat rows]
  run model
  probabilities <- readBufferToVector model "probabilities"
  Boxed.maxIndex (probabilities :: Boxed.Vector Float) @?= 0

addNode :: ModelData -> String -> [String] -> String -> IO ()
addNode graph opType inputs output = do
  addNewNode graph opType
  mapM_ (addInputNameToCurrentNode graph) inputs
  addOutputNameToCurrentNode graph output

-- | One node from x, of dims [2, 2], to y.
oneNode :: String -> DType -> IO (VariableProfileTable, ModelData)
oneNode opType dtype = do
  graph <- makeModelData
  addNode graph opType ["x"] "y"
  table <- makeVariableProfileTable [("x", dtype, [2, 2])] [("y", dtype)] graph
  pure (table, graph)

negation :: DType -> IO Model
negation dtype = oneNode "Neg" dtype >>= \(table, graph) -> makeModel table graph "mkldnn"

floats :: [Float] -> Storable.Vector Float
floats = Storable.fromList

-- | Expects this constructor, and these words in its message.
throws :: (String -> Error) -> String -> IO a -> Assertion
throws constructor expected action = try action >>= either inspect (const $ assertFailure expected)
  where
    kind = takeWhile (/= ' ') . show
    inspect failure = do
      kind failure @?= kind (constructor "")
      assertBool (show failure) $ expected `isInfixOf` show failure

collect :: IO ()
collect = replicateM_ 3 $ performMajorGC >> yield

residentKilobytes :: IO Int
residentKilobytes = do
  status <- Text.unpack <$> Text.readFile "/proc/self/status"
  pure $! sum [read size | ["VmRSS:", size, _] <- map words (lines status)]

-- | The variable, if set, replaces the count.
staysFlat :: String -> Int -> IO () -> Assertion
staysFlat variable usual action = do
  count <- maybe usual read <$> lookupEnv variable
  replicateM_ (count `div` 10) action
  before <- residentKilobytes
  replicateM_ count action
  growth <- subtract before <$> residentKilobytes
  assertBool ("memory grew by " ++ show growth ++ " kB") $ growth < 4096

models :: [Test]
models =
  [ "a model outlives what it was made from" ~: do
      model <- digitsModel =<< makeModelDataFromONNXByteString =<< Bytes.readFile digits
      collect
      readsZero model
  , "the step-by-step builders" ~: do
      graph <- makeModelDataFromONNXFile digits
      builder <- makeVariableProfileTableBuilder
      addInputProfileDims4 builder "image" DTypeFloat (3, 1, 8, 8)
      addInputProfileDims2 builder "logits" DTypeFloat (2, 5)
      addOutputProfile builder "edges" DTypeFloat
      table <- buildVariableProfileTable builder graph
      vptGetDims table "probabilities" >>= (@?= [2, 5])
      vptGetDType table "edges" >>= (@?= DTypeFloat)
      optimizeModelData graph table
      throws OutputNotFoundError "probabilities" $ digitsModel graph
      modelBuilder <- makeModelBuilder table
      model <- buildModelWithConfig modelBuilder graph "mkldnn" $ Map.singleton "cpu_id" (0 :: Int)
      getDims model "image" >>= (@?= [3, 1, 8, 8])
      getDType model "edges" >>= (@?= DTypeFloat)
  , "a graph built node by node" ~: withArray [1, -10 :: Float] $ \weights -> do
      graph <- makeModelData
      addParameterFromPtr graph "w" DTypeFloat [1, 2] weights
      addNode graph "Transpose" ["入力"] "turned"
      addAttribute graph "perm" [1, 0 :: Int]
      addNode graph "Mul" ["turned", "w"] "scaled"
      addNode graph "LeakyRelu" ["scaled"] "leaked"
      addAttribute graph "alpha" (0.5 :: Float)
      addNode graph "Flatten" ["leaked"] "y"
      addAttribute graph "axis" (0 :: Int)
      throws SameNamedAttributeAlreadyExist "axis" $ addAttribute graph "axis" [1 :: Float]
      table <- makeVariableProfileTable [("入力", DTypeFloat, [2, 2])] ["y"] graph
      model <- makeModel table graph "composite_backend"
      writeBuffer model "入力" $ floats [1, 2, 3, 4]
      run model
      readBuffer model "y" >>= (@?= [floats [1, -15, 2, -20]])
  , "threads have their own models and messages" ~: do
      results <- forM [1 .. 4 :: Int] $ \number -> do
        result <- newEmptyMVar
        let name = "missing" ++ show number
        void . forkIO $ putMVar result =<< try (do
          model <- digitsModel =<< makeModelDataFromONNX digits
          replicateM_ 50 $ do
            readsZero model
            throws ErrorVariableNotFound name $ getDims model name)
        pure result
      forM_ results $ takeMVar >=> either (throwIO :: SomeException -> IO ()) pure
  , "versions" ~: do
      showVersion version @?= menoh_version_string
      take 1 (versionBranch bindingVersion) @?= [0]
  ]

buffers :: [Test]
buffers =
  [ "vectors are copied, in any dtype" ~: do
      model <- negation $ toEnum 6
      writeBufferFromStorableVector model "x" $
        Storable.drop 1 $ Storable.fromList [0 .. 4 :: Int64]
      run model
      result <- readBufferToStorableVector model "y"
      writeBuffer model "x" [Boxed.fromList [5, 6], Boxed.fromList [7, 8 :: Int64]]
      run model
      Storable.toList result @?= [-1, -2, -3, -4 :: Int64]
      readBuffer model "y" >>= (@?= map Unboxed.fromList [[-5, -6], [-7, -8 :: Int64]])
  , "an attached pointer is used in place" ~: withArray [1, 2, 3, 4 :: Float] $ \input -> do
      (table, graph) <- oneNode "Neg" DTypeFloat
      builder <- makeModelBuilder table
      attachExternalBuffer builder "x" input
      model <- buildModel builder graph "mkldnn"
      unsafeGetBuffer model "x" >>= (@?= input)
      pokeArray input [9]
      run model
      result <- withBuffer model "y" $ \output -> collect >> peekArray 4 output
      result @?= [-9, -2, -3, -4 :: Float]
  , "a model keeps its vectors alive, and then lets go" ~: do
      freed <- newIORef False
      (table, graph) <- oneNode "Neg" DTypeFloat
      memory <- mallocArray 4 :: IO (Ptr Float)
      pokeArray memory [1, 2, 3, 4]
      owner <- Concurrent.newForeignPtr memory $ free memory >> writeIORef freed True
      model <- makeModelWithBuffers table graph "mkldnn"
        [("x", Mutable.unsafeFromForeignPtr0 owner 4)]
      collect
      readIORef freed >>= (@?= False)
      run model
      readBuffer model "y" >>= (@?= floats [-1, -2, -3, -4])
      let untilFreed tries = do
            collect
            done <- readIORef freed
            if done || tries == (0 :: Int) then pure done else untilFreed (tries - 1)
      untilFreed 1000 >>= (@?= True)
  ]

refusals :: [Test]
refusals =
  [ "from the library" ~: do
      throws ErrorInvalidFilename "missing.onnx" $ makeModelDataFromONNX "missing.onnx"
      throws ErrorONNXParseError "menoh.cabal" $ makeModelDataFromONNX "menoh.cabal"
      throws ErrorUnsupportedOperator "Frobnicate" $ oneNode "Frobnicate" DTypeFloat
      throws ErrorInvalidDType "99" $ oneNode "Neg" (DTypeUnknown 99)
      (table, graph) <- oneNode "Neg" DTypeFloat
      throws InputNotFoundError "nowhere" $
        makeVariableProfileTable [("nowhere", DTypeFloat, [1])] [] graph
      throws ErrorInvalidBackendName "cuda" $ makeModel table graph "cuda"
      throws InvalidBackendConfigError "syslog" $
        makeModelWithConfig table graph "composite_backend" $ Map.singleton "log_output" "syslog"
  , "from the binding" ~: do
      model <- negation DTypeFloat
      throws ErrorDimensionMismatch "Give 4" $ writeBuffer model "x" $ floats [1]
      throws ErrorDimensionMismatch "Give 2" $ writeBuffer model "x" [floats [1, 2]]
      throws ErrorDimensionMismatch "no axis" (readBuffer model "y" :: IO [[[Boxed.Vector Float]]])
      throws ErrorInvalidDType "variable" (readBuffer model "y" :: IO (Boxed.Vector Double))
      throws ErrorStdError "NUL" $ getDims model "x\0"
      (table, graph) <- oneNode "Neg" DTypeFloat
      throws ErrorStdError "32 bits" $
        makeVariableProfileTable [("x", DTypeFloat, [4294967297])] ["y"] graph
      short <- Storable.thaw $ floats [1]
      throws ErrorDimensionMismatch "Give 4" $
        makeModelWithBuffers table graph "mkldnn" [("y", short)]
  ]

flatMemory :: [Test]
flatMemory =
  [ "over runs" ~: do
      model <- digitsModel =<< makeModelDataFromONNX digits
      staysFlat "SARD_TEST_RUNS" 100000 $ readsZero model
  , "over loads" ~: staysFlat "SARD_TEST_LOADS" 1000 $
      readsZero =<< digitsModel =<< makeModelDataFromONNX digits
  ]

main :: IO ()
main = runTestTTAndExit $ test
  ["models" ~: models, "buffers" ~: buffers, "errors" ~: refusals, "flat memory" ~: flatMemory]
